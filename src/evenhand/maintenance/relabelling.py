"""`relabel`: images move to another class by their ids, with no need of their files."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import torch

from evenhand.core.image_table import ROLES
from evenhand.data.examples import Examples
from evenhand.data.ids import parse_id, shown_id
from evenhand.errors import DataError
from evenhand.evaluation.outcome import Update
from evenhand.maintenance.classes import refitted
from evenhand.store.manifest import Cause
from evenhand.update.draft import Draft, with_new_classes
from evenhand.update.given import Given
from evenhand.update.moves import remove_emptied
from evenhand.update.request import Request
from evenhand.update.update import update
from evenhand.update.workspace import Workspace


def relabel(workspace: Workspace, shown: Collection[str], name: str) -> Update:
    """A solved head's rows take the label where they lie. A trained one learns the images again."""
    workspace.require_learned()
    with workspace.writing():
        draft, cause = (
            workspace.draft(workspace.folder.manifest()),
            Cause(verb="relabel", into=name),
        )
        state = draft.state
        if name in state.class_table.renamed:
            state.class_table.require([name])
        groups = [state.images[role] for role in ROLES if role != "seen"]
        groups = [each for each in groups if draft.is_solved or each.pixels is not None]
        held = {id_ for each in groups for id_ in each.ids.tolist()}
        for text in (text for text in shown if parse_id(text) not in held):
            raise DataError(
                f"The model holds too little of {text} to move it, or nothing. Give its file to "
                "`evenhand learn MODEL DATA --relabel`."
            )
        ids, every = torch.tensor([parse_id(text) for text in shown]).long(), state.images.all()
        label = with_new_classes(state.classes, [name]).index(name)
        moving = every.ids[torch.isin(every.ids, ids) & (every.labels != label)].unique()
        if not len(moving):
            return Update("unchanged", workspace.version)
        if name not in state.classes and torch.isin(moving, state.validation.ids).all():
            raise DataError(
                f"There is no class {name!r}, and validation images alone cannot make one. Teach "
                "it some images first."
            )
        if draft.is_solved:
            found = refitted(workspace, cause, partial(_move, ids=moving, name=name))
            return replace(found, relabelled=len(moving), change=str(cause))
        judged = state.validation[torch.isin(state.validation.ids, moving)]
        taught = Examples.join(groups).without(judged)
        taught, judged = (_unlabelled(it[torch.isin(it.ids, moving)]) for it in (taught, judged))
        given = Given([name], taught, judged, {id_: shown_id(id_) for id_ in moving.tolist()})
        return update(workspace, draft.strategy, state, Request(given, relabel=True, cause=cause))


def _move(draft: Draft, ids: torch.Tensor, name: str) -> None:
    state = draft.state
    if name not in state.classes:
        state.class_table = state.class_table.add([name]).end_task()
        state.statistics.grow_to(len(state.classes))
        with torch.random.fork_rng([]):
            state.model.grow(1)
    state.images = state.images.relabel(ids, state.classes.index(name))
    remove_emptied(state)


def _unlabelled(rows: Examples) -> Examples:
    return Examples(torch.zeros_like(rows.labels), rows.ids, rows.pixels)
