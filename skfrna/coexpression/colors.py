"""The colours by which WGCNA's users know modules."""

# Module 0, the unassigned genes, comes first. The values are R's, whose names matplotlib does not all share.
_COLORS = {
    "grey": "#BEBEBE", "turquoise": "#40E0D0", "blue": "#0000FF", "brown": "#A52A2A", "yellow": "#FFFF00",
    "green": "#00FF00", "red": "#FF0000", "black": "#000000", "pink": "#FFC0CB", "magenta": "#FF00FF",
    "purple": "#A020F0", "greenyellow": "#ADFF2F", "tan": "#D2B48C", "salmon": "#FA8072", "cyan": "#00FFFF",
    "midnightblue": "#191970", "lightcyan": "#E0FFFF", "grey60": "#999999", "lightgreen": "#90EE90",
    "lightyellow": "#FFFFE0", "royalblue": "#4169E1", "darkred": "#8B0000", "darkgreen": "#006400",
    "darkturquoise": "#00CED1", "darkgrey": "#A9A9A9", "orange": "#FFA500", "darkorange": "#FF8C00", "white": "#FFFFFF",
    "skyblue": "#87CEEB", "saddlebrown": "#8B4513", "steelblue": "#4682B4", "paleturquoise": "#AFEEEE",
    "violet": "#EE82EE", "darkolivegreen": "#556B2F", "darkmagenta": "#8B008B", "sienna3": "#CD6839",
    "yellowgreen": "#9ACD32", "skyblue3": "#6CA6CD", "plum1": "#FFBBFF", "orangered4": "#8B2500",
    "mediumpurple3": "#8968CD", "lightsteelblue1": "#CAE1FF", "lightcyan1": "#E0FFFF", "ivory": "#FFFFF0",
    "floralwhite": "#FFFAF0", "darkorange2": "#EE7600", "brown4": "#8B2323", "bisque4": "#8B7D6B",
    "darkslateblue": "#483D8B", "plum2": "#EEAEEE", "thistle2": "#EED2EE", "thistle1": "#FFE1FF", "salmon4": "#8B4C39",
    "palevioletred3": "#CD6889", "navajowhite2": "#EECFA1", "maroon": "#B03060", "lightpink4": "#8B5F65",
    "lavenderblush3": "#CDC1C5", "honeydew1": "#F0FFF0", "darkseagreen4": "#698B69", "coral1": "#FF7256",
}  # fmt: skip
_NAMES = list(_COLORS)


def color_name(label: int) -> str:
    """The colour of a module's number. Past 60 the names repeat with a suffix.

    >>> [color_name(label) for label in (0, 1, 2, 61)]
    ['grey', 'turquoise', 'blue', 'turquoise.1']
    """
    if label == 0:
        return _NAMES[0]
    lap, position = divmod(label - 1, len(_NAMES) - 1)
    return _NAMES[position + 1] + (f".{lap}" if lap else "")


def color_hex(label: int) -> str:
    """The same colour as ``#RRGGBB``."""
    return _COLORS[color_name(label).partition(".")[0]]
