"""Run the command line as `python -m dask_frf`."""

from dask_frf.cli import main

if __name__ == "__main__":
    main()
