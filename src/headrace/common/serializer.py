"""The serializer interface that window assigners mention."""

from headrace._engine.core.type_serializer import TypeSerializer

__all__ = ["TypeSerializer"]
