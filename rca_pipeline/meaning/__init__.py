"""What each series and log line is, and whom it is about. Only this package reads names."""

from rca_pipeline.meaning.series import is_worth_fetching, meaning_of, read_meanings, version_in
from rca_pipeline.meaning.vocabulary import (
    TROUBLE,
    about_another,
    is_address,
    is_trouble,
    mechanism_called,
    mechanism_in,
    resources_in,
    words,
)
