"""Why a policy does worse in another engine."""
