"""Label Studio's process. It runs in Label Studio's environment, so it imports nothing of ocsod.

With no arguments it prepares the database and ends. With HOST and PORT it reads the owner's credentials
as a line of JSON, prints `serving URL` or `refused WHY`, and serves until its input closes.

`label-studio start` would move to another port if this one were busy, outlive a killed parent, and fetch
tips from the internet.
"""

import gc
import io
import json
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def main(address: list[str]) -> None:
    parent, sys.stdout = sys.stdout, sys.stderr
    owner = json.loads(sys.stdin.readline()) if address else None
    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.set_threshold(100_000)  # By default a third of a bulk call goes into looking for garbage.
    if owner is None:
        set_up()
        return
    host, port = address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, int(port)), family=family, backlog=128)
    except OSError as error:
        print("refused", error.strerror.split(" (")[0] if error.strerror else error, file=parent, flush=True)
        return
    application = set_up()
    set_up_owner(**owner)
    parse_layouts_once()
    keep_replaced_annotations()
    close_unsafe_photos_at_once()
    delete_files_with_their_uploads()

    from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler

    class Handler(WSGIRequestHandler):  # type: ignore[misc]
        disable_nagle_algorithm = True  # Or each call waits 40 ms for an acknowledgement.

        def log_request(self, *status: object) -> None:
            """The log is for errors. A request's address may hold the invite token."""

    server = ThreadedWSGIServer((host, port), Handler, bind_and_activate=False)
    server.socket, server.server_name, server.server_port = listener, host, listener.getsockname()[1]
    server.setup_environ()
    server.set_app(without_tips(with_locks(application)))
    local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    local = f"[{local}]" if ":" in local else local
    print(f"serving http://{local}:{server.server_port}", file=parent, flush=True)
    server.serve_forever()


def end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    os._exit(1)


def set_up() -> Any:
    package = find_spec("label_studio")
    assert package is not None
    sys.path[:0] = package.submodule_search_locations or []
    os.environ["DJANGO_SETTINGS_MODULE"] = "label_studio.core.settings.label_studio"

    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.urls import get_resolver
    from label_studio.server import _apply_database_migrations

    # Reviewers go on reading while a build sends, and writers queue instead of failing.
    settings.DATABASES["default"]["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL",
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
    }
    settings.DATABASES["default"]["CONN_MAX_AGE"] = None
    application = get_wsgi_application()
    _apply_database_migrations()
    get_resolver().check()  # Imports the views now, not during the first call.

    from django.db import connection

    connection.close()  # Folds the write-ahead log into the file, which may be copied.
    return application


def set_up_owner(email: str, password: str, token: str) -> None:
    """Make the owner's account match the credentials file, whichever of the two is newer."""
    from django.apps import apps

    users, organizations = apps.get_model("users.User"), apps.get_model("organizations.Organization")
    user = users.objects.filter(email=email).first() or users.objects.create_user(email, password)
    if not user.check_password(password):
        user.set_password(password)
    user.active_organization = organizations.objects.first() or organizations.create_organization(
        created_by=user, title="ocsod", legacy_api_tokens_enabled=True
    )
    user.save()
    apps.get_model("authtoken.Token").objects.filter(user=user).update(key=token)


def parse_layouts_once() -> None:
    """Label Studio parses a project's layout whenever it loads the project, so once for each file or task."""
    models: Any = import_module("projects.models")
    parsed = lru_cache(models.extract_data_types)
    models.extract_data_types = lambda layout: dict(parsed(layout))


def keep_replaced_annotations() -> None:
    """Before somebody edits a colleague's annotation, copy it into its task's `meta` for the next sync.

    Label Studio itself overwrites the annotation, and keeps no history.
    """
    from django.db import transaction

    api: Any = import_module("tasks.api").AnnotationAPI
    update = api.update

    def keep_and_update(view: Any, request: Any, *arguments: object, **options: object) -> Any:
        with transaction.atomic():
            old = view.get_object()
            if (old.updated_by_id or old.completed_by_id) != request.user.id:
                copy = {
                    "id": old.id,
                    "completed_by": old.completed_by_id,
                    "updated_by": old.updated_by_id,
                    "was_cancelled": old.was_cancelled,
                    "updated_at": old.updated_at.isoformat(),
                    "result": old.result,
                }
                old.task.meta = old.task.meta or {}
                old.task.meta.setdefault("replaced_annotations", []).append(copy)
                old.task.save(update_fields=["meta"])
            return update(view, request, *arguments, **options)

    api.update = keep_and_update


def close_unsafe_photos_at_once() -> None:
    """A photo's tasks follow one another, so a reviewer would meet it again before the next sync hides it."""
    from django.db.models.signals import post_save

    def close_tasks(instance: Any, **_: object) -> None:
        with suppress(AttributeError, KeyError, TypeError):  # Anyone can send any task and annotation.
            choices = (each["value"].get("choices") for each in instance.result)
            if ["unsafe_photo"] in choices and not instance.was_cancelled:
                tasks = instance.project.tasks.filter(meta__photo_id=instance.task.meta["photo_id"])
                # A sync reads the tasks that a person has changed, and opens them if the photo may stay.
                tasks.update(is_labeled=True, updated_at=instance.updated_at, updated_by=instance.updated_by)

    post_save.connect(close_tasks, sender="tasks.Annotation", weak=False)


def delete_files_with_their_uploads() -> None:
    """Label Studio stops serving a deleted upload, but leaves its file on the disk."""
    from django.db.models.signals import post_delete

    def delete_file(instance: Any, **_: object) -> None:
        instance.file.delete(save=False)

    post_delete.connect(delete_file, sender="data_import.FileUpload", weak=False)


def without_tips(application: Any) -> Any:
    def answer(request: dict[str, Any], start: Callable[..., object]) -> Iterable[bytes]:
        if request["PATH_INFO"].startswith("/heidi-tips"):
            start("404 Not Found", [("Content-Type", "application/json")])
            return [b"{}"]
        response: Iterable[bytes] = application(request, start)
        return response

    return answer


def with_locks(application: Any) -> Any:
    """Make every way into the queue respect the locks, so that two reviewers never get one task.

    Label Studio ignores them if the request for the next task has a filter, even an empty one. Its page
    leaves that out only after a click on "Label All Tasks".
    """

    def answer(request: dict[str, Any], start: Callable[..., object]) -> Iterable[bytes]:
        if request["REQUEST_METHOD"] == "POST" and "id=next_task" in request["QUERY_STRING"].split("&"):
            body = request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            with suppress(ValueError, AttributeError):  # Label Studio answers a malformed request itself.
                query = json.loads(body)
                filters, selection = query.get("filters", {}), query.get("selectedItems", {})
                chosen = filters.get("items") or selection.get("included") or selection.get("excluded")
                body = body if chosen or query.get("ordering") else b"{}"
            request["wsgi.input"], request["CONTENT_LENGTH"] = io.BytesIO(body), str(len(body))
        response: Iterable[bytes] = application(request, start)
        return response

    return answer


if __name__ == "__main__":
    main(sys.argv[1:])
