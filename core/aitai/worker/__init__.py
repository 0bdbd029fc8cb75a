"""The program that trains and scores: `python -m aitai.worker`."""
