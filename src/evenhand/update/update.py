"""An update, from top to bottom: read, admit, split, run, calibrate, report, commit."""

import time
from dataclasses import replace

from evenhand.config.options import Options
from evenhand.core import State
from evenhand.engine import World
from evenhand.errors import SettingsError, warn
from evenhand.evaluation.assessment import assess, can_assess
from evenhand.evaluation.outcome import Update
from evenhand.strategy import Strategy
from evenhand.update.admit import admit
from evenhand.update.calibration import calibrate
from evenhand.update.draft import Draft
from evenhand.update.read import read
from evenhand.update.report import NOTHING_TO_JUDGE_BY, report, warn_of_strangers
from evenhand.update.request import Request
from evenhand.update.run import drop_spare_pixels, run
from evenhand.update.split import split
from evenhand.update.workspace import Workspace


def learn(workspace: Workspace, request: Request, options: Options) -> Update:
    """Update the current version, or start a model."""
    with workspace.writing():
        strategy = workspace.strategy(options)
        return update(workspace, strategy, workspace.state(strategy), request)


def update(workspace: Workspace, strategy: Strategy, state: State, request: Request) -> Update:
    """Change `state`, and save it as the next version. The caller holds the folder's lock."""
    started, world = time.monotonic(), World.current()
    strategy = strategy.with_backbone_defaults(state.model.backbone)
    engine = workspace.engine(strategy, request.checkpoints, request.callbacks)
    draft, guarded = Draft(strategy, state, engine), request.max_drop is not None and state.classes
    if guarded and request.validate is None and not can_assess(state):
        raise SettingsError(NOTHING_TO_JUDGE_BY)

    given = read(draft, request, workspace.reader(request.skip_unreadable, request.image_root))
    workspace.note_caches(request.checkpoints)

    admitted = admit(draft, given, request)
    if not len(admitted.fresh):
        draft = _under_saved_settings(workspace, draft)
    if admitted.update.status == "unchanged":
        seconds = time.monotonic() - started
        return replace(admitted.update, version=workspace.version, seconds=seconds)

    images = split(draft, admitted)
    before = assess(state, engine)
    warn_of_strangers(draft, admitted, images, before)

    admitted.moves.correct_head(draft, admitted.given.training)
    if len(images.data):
        run(draft, admitted, images, request)
        calibrate(state, engine, strategy.recipe.reject_rate)
    elif admitted.unlearned:
        draft.refit()
    drop_spare_pixels(draft)

    found = report(draft, admitted, images, before, request.max_drop)
    found = replace(found, seconds=time.monotonic() - started + engine.seconds_resumed)

    if world.once(lambda: found.status) == "rejected":  # every process follows the first
        return replace(found, version=workspace.version)
    version = workspace.commit(draft.strategy, state, found.record(), request.cause)
    return replace(found, version=version)


def _under_saved_settings(workspace: Workspace, draft: Draft) -> Draft:
    """With no image to learn, a new setting would describe a model that it did not make."""
    if not workspace.version or (saved := workspace.strategy({})) == draft.strategy:
        return draft
    warn(
        "The new settings were not applied, since there was nothing to learn. To learn these "
        "images again, roll back first, or start a new model."
    )
    return replace(draft, strategy=saved)
