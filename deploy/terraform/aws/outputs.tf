output "role_arn" {
  description = "For the service account's annotation eks.amazonaws.com/role-arn."
  value       = aws_iam_role.windlass.arn
}

output "interruption_queue" {
  description = "For --interruption-queue. Null unless interruption_queue is set."
  value       = one(aws_sqs_queue.interruptions[*].name)
}
