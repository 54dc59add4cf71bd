"""Tools that prepare data for distillation. They are not part of the installed package."""
