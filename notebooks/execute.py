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
    return client.execute(env=inline, cleanup_kc=True)


def is_progress_bar(output):
    """A slow machine shows one. It is the only thing that a study displays besides figures."""
    return output.output_type == "display_data" and "image/png" not in output.data


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", type=Path, nargs="*", default=STUDIES, help="default: all")
    for script in parser.parse_args().scripts:
        notebook = execute(jupytext.read(script))
        notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
        for index, cell in enumerate(notebook.cells):
            cell.id, cell.metadata = str(index), {}  # Random ids would change on every run.
            if cell.cell_type == "code":
                cell.outputs = [output for output in cell.outputs if not is_progress_bar(output)]
        nbformat.write(notebook, script.with_suffix(".ipynb"))


if __name__ == "__main__":
    main()
