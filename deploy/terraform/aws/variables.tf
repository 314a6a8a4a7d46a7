variable "cluster_name" {
  description = "The role may resize only groups that have the tag k8s.io/cluster-autoscaler/CLUSTER_NAME."
  type        = string

  validation {
    condition     = can(regex("^[0-9A-Za-z][0-9A-Za-z._-]*$", var.cluster_name))
    error_message = "The cluster_name must be letters, digits, dots, dashes and underscores."
  }
}

variable "oidc_provider_arn" {
  description = "The IAM OIDC provider of the cluster's service account issuer."
  type        = string

  validation {
    condition     = can(regex("^arn:[a-z-]+:iam::[0-9]{12}:oidc-provider/.+$", var.oidc_provider_arn))
    error_message = "The oidc_provider_arn must look like arn:aws:iam::ACCOUNT:oidc-provider/ISSUER."
  }
}

variable "namespace" {
  description = "The namespace of the service account."
  type        = string
  default     = "windlass"
}

variable "service_account" {
  description = "The only service account that may assume the role."
  type        = string
  default     = "windlass"
}

variable "policy" {
  description = "Either full or minimal. docs/aws.md says what the minimal policy loses."
  type        = string
  default     = "full"

  validation {
    condition     = contains(["full", "minimal"], var.policy)
    error_message = "The policy must be full or minimal."
  }
}

variable "prices" {
  description = "Whether the role may read prices, for --expander=price, --replace-nodes and --fetch-prices."
  type        = bool
  default     = false
}

variable "interruption_queue" {
  description = "Whether to make a queue and its EventBridge rules for --interruption-queue, and let the role read it."
  type        = bool
  default     = false
}

variable "lifecycle_hook" {
  description = "Whether the role may find and complete lifecycle hooks, for --lifecycle-hook. The module makes no hook."
  type        = bool
  default     = false
}

variable "zonal_shift" {
  description = "Whether the role may read zonal shifts."
  type        = bool
  default     = false
}

variable "image_parameters" {
  description = "The SSM parameters that launch templates name after resolve:ssm:, such as /aws/service/eks/*. The role may read them, and the images of instances."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for name in var.image_parameters : can(regex("^[0-9A-Za-z/._*-]+$", name))])
    error_message = "Each of the image_parameters must be a parameter's name, without resolve:ssm:, a version or a label."
  }
}

variable "role_name" {
  description = "The role's name. Defaults to windlass-CLUSTER_NAME."
  type        = string
  default     = null
}

variable "permissions_boundary" {
  description = "The ARN of a policy that bounds the role."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for the role, the queue and the rules."
  type        = map(string)
  default     = {}
}
