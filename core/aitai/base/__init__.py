"""What every other package uses: data models, errors, files, seeds and intervals."""
