"""An env in the terms of other libraries."""
