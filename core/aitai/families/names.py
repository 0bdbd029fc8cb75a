"""Short names for generators to draw from. Changing the list changes families' items."""

_NAMES = (
    "Ada Adam Alan Alex Alice Amy Andre Anna Arthur Ben Beth Bob Bruce Carl Carlos Chen Chris "
    "Clara Dan David Diana Diego Eli Ella Emily Emma Eric Eva Felix Frank Fred Gary George "
    "Grace Greg Hannah Harry Helen Henry Hugo Ian Isaac Ivan Jack James Jane Jason Joe Jose "
    "Juan Julia Karen Karl Kate Ken Kevin Kim Laura Lee Leo Lily Linda Lisa Lucy Luis Luke "
    "Maria Mark Mary Max Maya Mia Mike Nancy Neil Nick Nina Noah Nora Oliver Omar Oscar Otto "
    "Paul Pedro Peter Rachel Raj Ray Rita Rosa Roy Ruth Ryan Sam Sara Scott Simon Sophia Steve "
    "Susan Ted Tim Tina Tom Tony Vera Victor Walter Yuki Zoe "
)
FIRST_NAMES = tuple(_NAMES.split())
