"""``python -m hiddentree`` is the ``hiddentree`` command."""

from hiddentree.cli import main

if __name__ == "__main__":
    main()
