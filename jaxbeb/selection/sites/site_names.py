"""The numbers by which a verdict names sites."""

from jaxbeb.selection.results import Sites


def site_names(sites: Sites, by_reference: bool) -> list[str]:
    """Each site's position in the reference sequence, or else its column in the alignment."""
    if not by_reference:
        return [str(column) for column in sites.column.tolist()]
    return [
        str(position) if position else f"column {column} (a gap in the reference)"
        for column, position in zip(sites.column.tolist(), sites.position.tolist(), strict=True)
    ]
