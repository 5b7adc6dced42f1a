"""Dialects of the engines that indb exports scoring queries for, but does not run on."""
