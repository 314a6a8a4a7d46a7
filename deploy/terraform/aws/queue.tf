# The interruption queue of the provider's region, and the rules that fill it.

resource "aws_sqs_queue" "interruptions" {
  count                     = var.interruption_queue ? 1 : 0
  name                      = local.queue_name
  message_retention_seconds = 300
  # EventBridge cannot use the KMS key that AWS manages for SQS.
  sqs_managed_sse_enabled = true
  tags                    = var.tags
}

resource "aws_sqs_queue_policy" "interruptions" {
  count     = var.interruption_queue ? 1 : 0
  queue_url = aws_sqs_queue.interruptions[0].url
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for it in local.queue_access : merge(it, { Resource = aws_sqs_queue.interruptions[0].arn })]
  })
}

resource "aws_cloudwatch_event_rule" "interruptions" {
  for_each      = local.rules
  name          = each.value.name
  description   = "Interruptions for the node autoscaler of the cluster ${var.cluster_name}"
  event_pattern = each.value.pattern
  tags          = var.tags
}

resource "aws_cloudwatch_event_target" "interruptions" {
  for_each = local.rules
  rule     = aws_cloudwatch_event_rule.interruptions[each.key].name
  arn      = aws_sqs_queue.interruptions[0].arn
}
