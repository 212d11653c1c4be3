"""Co-expression modules and their meta-genes."""

from skfrna.coexpression.transformer import WGCNATransformer

__all__ = ["WGCNATransformer"]
