"""Uploads as the kinds see them: items with labels and boxes, their pixels, and their prepared rows."""

from app.collection.texts import Texts
from app.collection.upload import read_upload
from app.collection.view import BACKGROUND, Collection, Item, Rows, tag

__all__ = ["BACKGROUND", "Collection", "Item", "Rows", "Texts", "read_upload", "tag"]
