"""The starter job of every generated family. Its job.toml has batches of 4."""


def demonstrations(task):
    """The oracle's turns for each item, and then for the same items in a new order."""
    solved = []
    for item in task.train:
        if item.turns:
            solved.append(item)
            yield item
    while solved:
        task.rng.shuffle(solved)
        yield from solved
