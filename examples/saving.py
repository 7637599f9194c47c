"""Saves the examples' models for the repository."""

import io
import zipfile
from pathlib import Path

import torch


def save_scripted(model: torch.nn.Module, path: Path) -> None:
    """Leaves out the debugging records, which hold the paths of the source files."""
    saved = io.BytesIO()
    torch.jit.save(torch.jit.script(model), saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            if not name.endswith("debug_pkl"):
                target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
