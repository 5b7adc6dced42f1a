"""The generalised additive model, `gam`: a curve for each column and tables for some pairs, grown by boosting."""
