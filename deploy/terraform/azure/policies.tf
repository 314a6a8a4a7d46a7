# These use no provider, so that a test can evaluate them and compare them with docs/azure.md.

locals {
  name           = "windlass-${var.cluster_name}"
  subscription   = "/subscriptions/${var.subscription_id}"
  resource_group = "${local.subscription}/resourceGroups/${var.resource_group}"

  trust = {
    issuer   = var.oidc_issuer_url
    subject  = "system:serviceaccount:${var.namespace}:${var.service_account}"
    audience = ["api://AzureADTokenExchange"]
  }

  all_roles = {
    read = {
      defined_at = local.resource_group
      actions = [
        "Microsoft.Compute/virtualMachineScaleSets/read",
        "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read",
        "Microsoft.Compute/virtualMachines/read",
        "Microsoft.Compute/locations/operations/read",
      ]
    }
    resize = {
      defined_at = local.resource_group
      actions = [
        "Microsoft.Compute/virtualMachineScaleSets/write",
        "Microsoft.Compute/virtualMachineScaleSets/delete/action",
        "Microsoft.Compute/virtualMachineScaleSets/start/action",
        "Microsoft.Compute/virtualMachineScaleSets/deallocate/action",
      ]
    }
    sizes = {
      defined_at = local.subscription
      actions    = ["Microsoft.Compute/skus/read"]
    }
  }
  roles = { for name, role in local.all_roles : name => role if name != "sizes" || var.read_sizes }

  assignments = merge(
    { for name, role in local.roles : name => { role = name, scope = role.defined_at } if name != "resize" },
    {
      for name in var.scale_sets : "resize-${name}" => {
        role  = "resize"
        scope = "${local.resource_group}/providers/Microsoft.Compute/virtualMachineScaleSets/${name}"
      }
    },
  )
}
