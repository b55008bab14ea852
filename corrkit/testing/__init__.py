"""The contracts of the four interfaces, as checks that any plugin can run on itself.

Each returns nothing, or raises `ContractError` with the first promise that was broken.
"""

from corrkit.testing.assertions import ContractError
from corrkit.testing.extractors import check_extractor
from corrkit.testing.heads import check_head
from corrkit.testing.measures import check_measure
from corrkit.testing.modalities import check_modality

__all__ = ["ContractError", "check_extractor", "check_head", "check_measure", "check_modality"]
