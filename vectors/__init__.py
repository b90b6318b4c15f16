"""Data only. This file lets the folder install as `sims.vectors`, in editable installs too."""
