"""Tokens, vocabularies and pretrained vectors."""
