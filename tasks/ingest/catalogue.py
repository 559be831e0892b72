"""From the config's sources to their listings."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.pseudolabels import Method
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest import layout
from ocsod.tasks.ingest.instances import list_instances
from ocsod.tasks.ingest.listing import Listing
from ocsod.tasks.ingest.saliency import list_boxes, list_masks

_SALIENT_KINDS = "duts", "masks", "boxes"


def sources_to_read(config: BuildConfig) -> list[SourceConfig]:
    """The sources that this build reads, each with a name of its own and, if it needs one, a labeller."""
    if not config.sources:
        raise OcsodError("No source is named. Pass --source KIND=PATH, or add [[sources]] to the config.")
    kinds = Counter(source.kind for source in config.sources if not source.name)
    sources: dict[str, SourceConfig] = {}
    for source in config.sources:
        name = source.name or (
            source.kind if kinds[source.kind] == 1 else f"{source.kind}-{source.path.stem}"
        )
        if name in sources:
            raise OcsodError(
                f"{sources[name].path} and {source.path} are both called '{name}'. "
                "Give each source its own `name` in the config."
            )
        labellers: dict[str, Method] = {"egoobjects": "sam2", "boxes": config.pseudo_labels.method}
        labeller = source.labeller or labellers.get(source.kind)
        sources[name] = source.model_copy(update={"name": name, "labeller": labeller})
    if not config.pseudo_labels_only:
        return list(sources.values())
    if salient := [source for source in sources.values() if source.kind in _SALIENT_KINDS]:
        return salient
    raise OcsodError(
        "Pseudo-labels come from boxes around salient objects, and no source has any. "
        "Add a duts, masks or boxes source, or build without --pseudo-labels-only."
    )


def locate(source: SourceConfig) -> Callable[[], Listing]:
    """Finds the source's files at once, and returns the slower work of reading them."""
    for path in filter(None, (source.path, source.photos)):
        if not path.exists():
            raise OcsodError(f"{path} does not exist. Correct the path of the source '{source.name}'.")
    if source.photos and not source.photos.is_dir():
        raise OcsodError(f"{source.photos} is a file, but `photos` names a folder.")
    if source.kind in ("duts", "masks") and not source.path.is_dir():
        raise OcsodError(f"{source.path} is a file, but a {source.kind} source is an unpacked folder.")
    match source.kind:
        case "duts":
            return partial(list_masks, source, layout.duts_folders(source))
        case "masks":
            return partial(list_masks, source, layout.mask_folders(source))
        case "boxes":
            return partial(list_boxes, source, layout.box_files(source))
        case _:
            return partial(list_instances, source, layout.annotation_files(source))
