# These use no provider, so that a test can evaluate them and compare them with docs/aws.md.

locals {
  issuer    = split(":oidc-provider/", var.oidc_provider_arn)[1]
  partition = split(":", var.oidc_provider_arn)[1]
  account   = split(":", var.oidc_provider_arn)[4]

  trust = {
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRoleWithWebIdentity"
      Principal = { Federated = var.oidc_provider_arn }
      Condition = {
        StringEquals = {
          "${local.issuer}:aud" = "sts.amazonaws.com"
          "${local.issuer}:sub" = "system:serviceaccount:${var.namespace}:${var.service_account}"
        }
      }
    }]
  }

  reads = {
    minimal = ["autoscaling:DescribeAutoScalingGroups"]
    full = [
      "autoscaling:DescribeAutoScalingGroups",
      "autoscaling:DescribeInstanceRefreshes",
      "autoscaling:DescribeLaunchConfigurations",
      "autoscaling:DescribeScalingActivities",
      "autoscaling:DescribeWarmPool",
      "ec2:DescribeImages",
      "ec2:DescribeInstanceTypes",
      "ec2:DescribeLaunchTemplateVersions",
      "ec2:GetInstanceTypesFromInstanceRequirements",
      "eks:DescribeNodegroup",
    ]
  }

  price_reads = var.prices ? ["ec2:DescribeSpotPriceHistory", "pricing:GetProducts"] : []

  resizes = ["autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"]

  writes = {
    minimal = local.resizes
    full    = sort(concat(["autoscaling:LaunchInstances", "autoscaling:SetInstanceProtection"], local.resizes))
  }

  # LaunchInstances needs this. The condition keeps the role from making fleets by itself.
  fleets = {
    Effect    = "Allow"
    Action    = ["ec2:CreateFleet"]
    Resource  = "*"
    Condition = { Bool = { "aws:ViaAWSService" = "true" } }
  }

  # The tag may have any value, as in discovery.
  own_groups = { Null = { "aws:ResourceTag/k8s.io/cluster-autoscaler/${var.cluster_name}" = "false" } }

  # A queue's name has no dots. A rule's adds to it, and has at most 64 characters.
  full_name  = "windlass-${replace(var.cluster_name, ".", "-")}"
  queue_name = length(local.full_name) <= 52 ? local.full_name : "${substr(local.full_name, 0, 43)}-${substr(sha1(var.cluster_name), 0, 8)}"

  events = {
    warnings = {
      source = ["aws.ec2"]
      detail-type = [
        "EC2 Capacity Reservation Instance Interruption Warning",
        "EC2 Instance Rebalance Recommendation",
        "EC2 Spot Instance Interruption Warning",
      ]
    }
    states = {
      source      = ["aws.ec2"]
      detail-type = ["EC2 Instance State-change Notification"]
      detail      = { state = ["shutting-down", "stopped", "stopping", "terminated"] }
    }
    maintenance = {
      source      = ["aws.health"]
      detail-type = ["AWS Health Event"]
      detail      = { service = ["EC2"], eventTypeCategory = ["scheduledChange"] }
    }
    hooks = {
      source      = ["aws.autoscaling"]
      detail-type = ["EC2 Instance-terminate Lifecycle Action"]
    }
  }

  # The keys leave out the cluster's name, which may be unknown until apply.
  rules = {
    for key, pattern in local.events :
    key => { name = "${local.queue_name}-${key}", pattern = jsonencode(pattern) } if var.interruption_queue
  }

  # Whoever can send to the queue can have nodes drained.
  queue_access = [
    {
      Effect    = "Allow"
      Principal = { Service = "events.amazonaws.com" }
      Action    = "sqs:SendMessage"
      Condition = {
        ArnLike = { "aws:SourceArn" = [for rule in local.rules : "arn:${local.partition}:events:*:${local.account}:rule/${rule.name}"] }
      }
    },
    {
      Effect    = "Deny"
      Principal = "*"
      Action    = "sqs:*"
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    },
  ]

  optional = [
    {
      wanted = var.interruption_queue
      Action = ["sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"]
      # In any region, since --aws-regions looks for the name in each.
      Resource = "arn:${local.partition}:sqs:*:${local.account}:${local.queue_name}"
    },
    { wanted = var.lifecycle_hook, Action = ["autoscaling:DescribeLifecycleHooks"], Resource = "*" },
    { wanted = var.lifecycle_hook, Action = ["autoscaling:CompleteLifecycleAction"], Resource = "*", Condition = local.own_groups },
    { wanted = var.zonal_shift, Action = ["arc-zonal-shift:GetManagedResource", "ec2:DescribeAvailabilityZones"], Resource = "*" },
    { wanted = length(var.image_parameters) > 0, Action = ["ec2:DescribeInstances"], Resource = "*" },
    {
      wanted   = length(var.image_parameters) > 0
      Action   = ["ssm:GetParameter"]
      Resource = [for name in var.image_parameters : "arn:${local.partition}:ssm:*:*:parameter/${trimprefix(name, "/")}"]
    },
  ]

  chosen = [for it in local.optional : merge({ Effect = "Allow" }, { for key, value in it : key => value if key != "wanted" }) if it.wanted]

  permissions = {
    Version = "2012-10-17"
    Statement = concat([
      {
        Effect   = "Allow"
        Action   = concat(local.reads[var.policy], local.price_reads)
        Resource = "*"
      },
      {
        Effect    = "Allow"
        Action    = local.writes[var.policy]
        Resource  = "*"
        Condition = local.own_groups
      },
    ], var.policy == "full" ? [local.fleets] : [], local.chosen)
  }
}
