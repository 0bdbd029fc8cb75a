"""The decisions that a starter job leaves open, and the edits that make them."""

from collections.abc import Container

from aitai.base.models import Frozen


class Edit(Frozen):
    """The arguments of one `edit_file` call."""

    path: str
    old: str
    new: str


class Choice(Frozen):
    """A decision about the starter job, for agents that choose and don't write."""

    name: str
    question: str
    options: dict[str, Edit | None]
    """Each answer with the edit that it stands for; None where the starter already has it."""

    def option_after(self, edits: Container[Edit]) -> str | None:
        """The answer that a job has, once these edits were made to it."""
        made = [option for option, edit in self.options.items() if edit and edit in edits]
        kept = [option for option, edit in self.options.items() if edit is None]
        return next(iter(made + kept), None)
