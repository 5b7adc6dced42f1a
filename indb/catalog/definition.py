"""Encoding a model as JSON, and decoding it again."""

import msgspec
from msgspec import Struct

from indb.catalog.format import FORMAT
from indb.catalog.model import Model
from indb.catalog.upgrades.steps import upgrade
from indb.core.errors import DatabaseError, IndbError
from indb.derived.kinds import derivation_class
from indb.learners.algorithms import predictor_class
from indb.model.composite import Part


class LostDefinition(DatabaseError):
    """A model's stored JSON is missing or damaged."""


class _Header(Struct):
    format: int


class _StoredPart(Struct):
    algorithm: str
    predictor: msgspec.Raw


class _Grouping(Struct):
    grouping: str | None = None


class _StoredDerivations(Struct):
    derivations: list[msgspec.Raw] = []


def encode(model: Model) -> str:
    return msgspec.json.encode(model, enc_hook=vars).decode()  # the hook is for `Part`, which is not a Struct


def _decode_nested_part(_: type, fields: object) -> Part:
    return _decode_part(msgspec.json.encode(fields))


def _decode_part(text: str | bytes) -> Part:
    """Decode the algorithm and the predictor from the JSON of a model, or of a part of a composite."""
    stored = msgspec.json.decode(text, type=_StoredPart)
    kind = predictor_class(stored.algorithm, msgspec.json.decode(stored.predictor, type=_Grouping).grouping)
    predictor = msgspec.json.decode(stored.predictor, type=kind, dec_hook=_decode_nested_part)
    # That decoded only the fields that all derivations share. Now each is decoded again, as the class of its kind.
    texts = msgspec.json.decode(stored.predictor, type=_StoredDerivations).derivations
    predictor.derivations = [
        msgspec.json.decode(text, type=derivation_class(each.kind), dec_hook=_decode_nested_part)
        for each, text in zip(predictor.derivations, texts, strict=True)
    ]
    return Part(stored.algorithm, predictor)


def decode(text: str) -> Model:
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.format > FORMAT:
            raise DatabaseError("The model was stored by a newer release of indb.", "Upgrade indb.")
        current = text if header.format == FORMAT else upgrade(text, header.format)
        # This reads only the fields that all predictors have.
        model = msgspec.json.decode(current, type=Model)
        model.predictor = _decode_part(current).predictor
        model.__post_init__()
    except (msgspec.DecodeError, IndbError) as error:
        if isinstance(error, DatabaseError):
            raise
        raise LostDefinition(f"The stored model is damaged: {error}", "Fit it again.") from error
    return model
