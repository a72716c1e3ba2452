"""record.py INVENTORY: prints what Ansible makes of each host, as the .json files beside this have it.

They are from ansible-core 2.19, run with ANSIBLE_VAULT_PASSWORD_FILE=password.
"""
import json
import os
import sys

from ansible.constants import config
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultSecret, VaultSecretsContext
from ansible.plugins.loader import connection_loader, init_plugin_loader
from ansible.template import Templar
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

init_plugin_loader()
loader = DataLoader()
loader.set_basedir("/nonexistent")
secrets = []
if path := os.environ.get("ANSIBLE_VAULT_PASSWORD_FILE"):
    secrets = [("default", VaultSecret(open(path, "rb").read().strip()))]
loader.set_vault_secrets(secrets)
VaultSecretsContext.initialize(VaultSecretsContext(secrets))
inventory = InventoryManager(loader, sys.argv[1])
manager = VariableManager(loader, inventory)
magic = {"group_names", "groups", "hostvars", "omit", "playbook_dir"}


def described(host):
    variables = manager.get_vars(host=host)
    variables["hostvars"] = hostvars
    templar = Templar(loader, variables)
    values = {}
    for name, value in variables.items():
        if name not in magic and not name.startswith(("ansible_", "inventory_", "trueup_")):
            try:
                values[name] = json.loads(json.dumps(templar.template(value), default=str))
            except Exception:
                values[name] = "(fault)"
    connection_loader.get("ssh", class_only=True)
    settings = config.get_plugin_options("connection", "ssh", variables=variables)
    reach = [str(templar.template(settings[key]) or "") for key in ("remote_user", "host", "port")]
    return {"groups": variables["group_names"], "reach": "{}@{}:{}".format(*reach), "values": values}


hostvars = HostVars(inventory, manager, loader)
print("{\n" + ",\n".join(f"{json.dumps(h.name)}: {json.dumps(described(h), sort_keys=True)}" for h in inventory.hosts.values()) + "\n}")
