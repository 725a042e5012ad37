"""Splat files."""

from splat.io.formats.ply import load_splats, save_parts, save_splats

__all__ = ["load_splats", "save_parts", "save_splats"]
