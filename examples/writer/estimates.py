"""A mean over families and agent seeds, with a 95% interval that treats both as samples."""

from aitai_report.intervals import Floats, Interval, around


def mean(values_FS: Floats) -> Interval:
    """By a two-way analysis of variance, with Satterthwaite's degrees of freedom.

    The spread of the families' means holds all the noise but the seeds' own, which is added. With
    one seed, this is Student's interval over families.
    """
    (families, seeds), value = values_FS.shape, float(values_FS.mean())
    of_family_F1, of_seed_1S = values_FS.mean(1, keepdims=True), values_FS.mean(0, keepdims=True)
    parts = [(float(of_family_F1.var(ddof=1)) / families, families - 1)]
    if seeds > 1:
        left_FS = values_FS - of_family_F1 - of_seed_1S + value
        noise = float((left_FS**2).sum()) / ((families - 1) * (seeds - 1))
        parts.append(
            (max(0.0, float(of_seed_1S.var(ddof=1)) - noise / families) / seeds, seeds - 1)
        )
    return around(value, parts)
