"""One file for each plug-in."""

from evenhand.core import Plugin
from evenhand.plugins.cce import CalibratedCrossEntropy
from evenhand.plugins.fc import FeatureCalibration
from evenhand.plugins.mfc import MultiplicativeFeatureCalibration
from evenhand.plugins.wc import WeightCalibration

PLUGINS: dict[str, type[Plugin]] = {
    plugin.name: plugin
    for plugin in (
        FeatureCalibration,
        MultiplicativeFeatureCalibration,
        WeightCalibration,
        CalibratedCrossEntropy,
    )
}

# Names for several plug-ins at once. Each part keeps its own settings, such as `wc.rho`.
BUNDLES = {"ito": ("fc", "wc")}
