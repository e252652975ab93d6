"""One file for each method."""

from evenhand.core import Method
from evenhand.methods.er import ER
from evenhand.methods.finetune import Finetune
from evenhand.methods.icarl import ICaRL
from evenhand.methods.joint import Joint
from evenhand.methods.lwf import LwF
from evenhand.methods.neca import NeCa
from evenhand.methods.podnet import PODNet
from evenhand.methods.ucir import UCIR
from evenhand.methods.wa import WA

METHODS: dict[str, type[Method]] = {
    method.name: method for method in (Finetune, Joint, ER, LwF, ICaRL, WA, UCIR, PODNet, NeCa)
}
