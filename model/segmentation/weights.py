"""The pinned download of SAM 2.1's weights."""

from model.inference.catalog import CatalogEntry

_REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"

SAM_WEIGHTS = CatalogEntry(
    name="sam2.1-hiera-tiny",
    title="SAM 2.1",
    byte_count=155_908_064,
    sha256="48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    urls=(f"https://huggingface.co/facebook/sam2.1-hiera-tiny/resolve/{_REVISION}/model.safetensors",),
    suffix=".safetensors",
)
