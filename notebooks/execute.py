"""Run the studies' scripts, and save each as a notebook with its outputs."""

import argparse
import os
from pathlib import Path

import jupytext
import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

STUDIES = sorted(Path(__file__).parent.glob("[0-9]*.py"))
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def execute(notebook):
    # With no folder of installed kernels to search, "python3" is the running interpreter.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    inline = {**os.environ, "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    client = NotebookClient(notebook, manager, record_timing=False, coalesce_streams=True)
    for cell in client.execute(env=inline, cleanup_kc=True).cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not is_progress_bar(output)]
    return notebook


def is_progress_bar(output):
    """A slow machine shows one. Nothing else erases a line."""
    return output.get("name") == "stderr" and "\x1b[2K" in output.text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", type=Path, nargs="*", default=STUDIES, help="default: all")
    for script in parser.parse_args().scripts:
        notebook = execute(jupytext.read(script))
        notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
        for index, cell in enumerate(notebook.cells):
            cell.id, cell.metadata = str(index), {}  # Random ids would change on every run.
        nbformat.write(notebook, script.with_suffix(".ipynb"))


if __name__ == "__main__":
    main()
