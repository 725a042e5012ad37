"""Splat files."""

from splat.io.formats.ply import SplatFile, load_splats, read_splats, save_parts, save_splats

__all__ = ["SplatFile", "load_splats", "read_splats", "save_parts", "save_splats"]
