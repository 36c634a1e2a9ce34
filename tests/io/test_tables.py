"""What NA and its like mean in manifests and site maps."""

import numpy as np
import pytest

from jaxbeb import InputError
from jaxbeb.selection.scan.gene_list import list_genes
from jaxbeb.selection.site_map import read_site_map
from tests.helpers import source


def genes_of(folder, text):
    (folder / "genes.csv").write_text(text)
    return list_genes(folder / "genes.csv", [])[0]


@pytest.mark.parametrize("word", ["NA", "None", "nan", "null", "N/A", "#N/A"])
def test_a_word_for_no_value_is_a_genes_name_but_not_a_file(tmp_path, word):
    genes = genes_of(tmp_path, f"gene,alignment,tree,site_map\n{word},a.fa,{word},{word}\n,b.fa\n")
    assert genes == [(word, {"alignment": tmp_path / "a.fa"}), ("b", {"alignment": tmp_path / "b.fa"})]
    with pytest.raises(InputError, match="line 2: does not have one alignment"):
        genes_of(tmp_path, f"gene,alignment\nx,{word}\n")


def test_a_file_may_be_called_na(tmp_path):
    (tmp_path / "NA").touch()
    assert genes_of(tmp_path, "alignment\nNA\n") == [("NA", {"alignment": tmp_path / "NA"})]


def test_na_is_a_label_only_beside_ha():
    text = "column,protein,NA\n1,HA,NA\n2,NA,7\n3,,NaN\n"
    labels = read_site_map(source(text), np.arange(1, 4)).labels
    assert labels == {"protein": ("HA", "NA", None), "NA": (None, "7", None)}


def test_a_site_map_may_be_numbered_as_numpy_saves_it():
    labels = read_site_map(source("1.000e+00 a\n3E+00 c\n"), np.arange(1, 4)).labels
    assert labels == {"label": ("a", None, "c")}
    with pytest.raises(InputError, match=r"line 2: .* is no alignment column"):
        read_site_map(source("1e+00 a\n2.5e+00 c\n"), np.arange(1, 4))
