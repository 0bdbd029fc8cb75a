"""The decisions that a starter job leaves open, and the edits that make them."""

from collections.abc import Iterable

from aitai.base.models import Frozen
from aitai.jobs.job import Parameter


class Edit(Frozen):
    """The arguments of one `edit_file` call."""

    path: str
    old: str
    new: str

    def undone(self) -> "Edit":
        """The edit that takes this one back."""
        return Edit(path=self.path, old=self.new, new=self.old)


class NumberRange(Frozen):
    """The numbers that a choice takes beside its options, and where in the job they go."""

    allowed: Parameter
    path: str
    before: str
    """The text that leads up to the number. With the starter's number, it is in the file once."""
    sparse: bool = False
    """Only some of the numbers fit the job's other settings, so a search keeps to the options."""

    def spelled(self, text: str) -> str | None:
        """The number as a job has it: 8e-4 is "0.0008". None if it isn't in range."""
        try:
            number = float(text)
        except ValueError:
            return None
        if isinstance(self.allowed.default, int) and number.is_integer():
            number = int(number)
        return str(number) if self.allowed.allows(number) else None


class Choice(Frozen):
    """A decision about the starter job, for agents that choose and don't write."""

    name: str
    question: str
    options: dict[str, Edit | None]
    """Each answer with the edit that it stands for; None where the starter already has it."""
    numbers: NumberRange | None = None
    """For a numeric choice. Any number in this range is an answer too."""

    @property
    def kept(self) -> str | None:
        """The answer that the starter job has."""
        return next((option for option, edit in self.options.items() if edit is None), None)

    def edits(self, answer: str | None, instead_of: str | None = None) -> list[Edit]:
        """What gives a job this answer in place of another. None stands for the starter's."""
        old, new = self._edit(instead_of), self._edit(answer)
        if old == new:
            return []
        return [edit for edit in (old.undone() if old else None, new) if edit]

    def option_after(self, edits: Iterable[Edit]) -> str | None:
        """The answer that a job has, once these edits were made to it."""
        answer = self.kept
        for edit in edits:
            made = self._edit(answer)
            if made and edit == made.undone():
                answer = self.kept
            elif other := self._answer(edit):
                answer = other
        return answer

    def _edit(self, answer: str | None) -> Edit | None:
        if answer is None:
            return None
        if answer in self.options:
            return self.options[answer]
        if not (self.numbers and self.numbers.spelled(answer) == answer):
            raise ValueError(f"{answer!r} is not an answer to the choice {self.name}")
        before = self.numbers.before
        return Edit(path=self.numbers.path, old=f"{before}{self.kept}", new=f"{before}{answer}")

    def _answer(self, edit: Edit) -> str | None:
        """The one that this edit makes, if any."""
        answers = list(self.options)
        if self.numbers and (n := self.numbers.spelled(edit.new.removeprefix(self.numbers.before))):
            answers.append(n)
        return next((answer for answer in answers if self._edit(answer) == edit), None)
