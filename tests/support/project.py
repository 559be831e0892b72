"""A user's folder: sources, a config and a workspace, with the scripted endpoint as its models."""

import json

from datasets import concatenate_datasets, load_dataset

from ocsod.core.configuration import load_config
from ocsod.core.progress import silent
from ocsod.core.workspace import Workspace
from ocsod.flows.stages import Supervisor, build_release
from ocsod.tasks.ledger import open_ledger
from ocsod.tasks.preflight import preflight
from tests.support.datasets import write_lvis

MUG, DOG, LAMP = ("mug", (5, 5, 35, 35)), ("dog", (45, 30, 85, 70)), ("lamp", (95, 50, 125, 90))


def scenes(count, objects=(MUG, DOG), first=1):
    return {id: list(objects) for id in range(first, first + count)}


class Project:
    """Its reader and verifier are proven by few plants, so that a test needs few photos."""

    def __init__(self, folder, endpoint):
        self.folder, self.endpoint = folder, endpoint
        self.config = folder / "ocsod.toml"
        self.workspace = Workspace(folder / "workspace")
        role = {
            "name": "scripted",
            "endpoints": [endpoint.url],
            "backoff": 0.01,
            "retries": 2,
            "patience": 30,
        }
        self.tables = {
            "writer": dict(role),
            "verifier": dict(role),
            "proof": {
                "min_plants": 4,
                "min_catch_rate": 0.4,
                "wrong_object_plants": 6,
                "ambiguous_plants": 2,
                "damaged_plants": 2,
                "text_plants": 1,
            },
            "pseudo_labels": {"method": "opencv"},
        }
        self.sources = []

    def add(self, kind, path, **options):
        self.sources.append({"kind": kind, "path": str(path), **options})
        self.save()
        return self

    def add_lvis(self, objects, **options):
        return self.add("lvis", write_lvis(self.folder / "lvis", objects), **options)

    def save(self):
        tables = [(f"[{name}]", table) for name, table in self.tables.items()]
        tables += [("[[sources]]", source) for source in self.sources]
        lines = [
            [head, *(f"{key} = {json.dumps(value)}" for key, value in keys.items())] for head, keys in tables
        ]
        self.config.write_text("\n\n".join(map("\n".join, lines)))

    def build(self, **settings):
        self.save()
        config = load_config(self.config, settings)
        with preflight(config):
            return build_release(config, self.config, settings, Supervisor(silent))

    def run_flow(self, **parameters):
        """The test needs the fixture `prefect_api`. Return the run's last state."""
        from ocsod.flows.build import build

        self.save()
        return build(self.config, **parameters, return_state=True)

    def dataset(self, name=None):
        splits = load_dataset(str(self.workspace.release), name)
        return concatenate_datasets(
            [rows.add_column("split", [split] * len(rows)) for split, rows in splits.items()]
        )

    def rows(self, name=None):
        """By id, without the pictures."""
        rows = self.dataset(name).remove_columns(["image", "mask"]).to_list()
        return {row.get("id", row["image_id"]): row for row in rows}

    def outcomes(self, level=None, **wanted):
        with open_ledger(self.workspace, latest=True) as ledger:
            found = [each for each in ledger.outcomes() if level in (None, each.level)]
        return [each for each in found if all(getattr(each, key) == value for key, value in wanted.items())]

    def queue(self):
        with open_ledger(self.workspace) as ledger:
            return list(ledger.queue())
