"""Co-expression modules and their meta-genes."""

from skfrna.coexpression.preservation import module_preservation
from skfrna.coexpression.transformer import WGCNATransformer

__all__ = ["WGCNATransformer", "module_preservation"]
