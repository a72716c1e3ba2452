variable "ensure" {
  description = "With \"absent\", the timer is stopped and its units are removed. trueup itself stays."
  type        = string
  default     = "present"
  nullable    = false

  validation {
    condition     = contains(["present", "absent"], var.ensure)
    error_message = "It must be \"present\" or \"absent\"."
  }
}

variable "url" {
  description = "The states to apply: a git URL, as URL//subdir?ref=main, or the URL of an archive."
  type        = string
  default     = null

  validation {
    condition     = var.ensure == "absent" || can(regex("://|^git::|^[\\w.-]+@[\\w.-]+:", var.url))
    error_message = "It must be a URL, such as \"https://git.example.com/states.git//node?ref=main\"."
  }
  validation {
    condition     = !issensitive(var.url) && !can(regex("://([^/]*:[^/]*|(gh[opsu]_|github_pat_|glpat-)[^/]*|[0-9a-f]{32,})@", var.url))
    error_message = "It goes in a unit and shows in the process list, so it cannot hold a secret. Use an SSH key or git's credential helper."
  }
}

variable "archive_checksum" {
  description = "For an archive: \"sha256:…\", or the URL of a checksum file, to follow new archives."
  type        = string
  default     = null

  validation {
    condition     = var.ensure == "absent" || local.is_git || var.archive_checksum != null || can(regex("[?&]checksum=", var.url))
    error_message = "The url is of an archive, which needs one."
  }
}

variable "signed_by" {
  description = "Public keys, one of which must have signed each commit: SSH keys, lines of allowed_signers, or armoured OpenPGP keys."
  type        = list(string)
  default     = null

  validation {
    condition     = var.signed_by == null || var.ensure == "absent" || local.is_git
    error_message = "It is for a git URL, and the url is of an archive."
  }
  validation {
    condition     = var.signed_by == null || length(var.signed_by) > 0
    error_message = "It has no key, so every run would fail. Leave it out to demand no signature."
  }
  validation {
    condition = var.signed_by == null || alltrue([
      for key in var.signed_by : can(regex("(ssh|ecdsa|sk)-\\S+\\s+AAAA|BEGIN PGP PUBLIC KEY BLOCK", key)) && !strcontains(key, "PRIVATE KEY")
    ])
    error_message = "Each must be the text of a public key, such as file(\"alice.pub\"), and not a path, a fingerprint or a private key."
  }
}

variable "interval" {
  description = "How long to wait after one run has ended."
  type        = string
  default     = "30m"
  nullable    = false

  validation {
    condition     = can(regex("^(\\d+[hms])+$", var.interval)) && can(regex("[1-9]", var.interval))
    error_message = "It is a duration above zero in h, m and s, such as \"30m\"."
  }
}

variable "splay" {
  description = "The longest random delay that is added to each wait, so that a fleet does not run at once."
  type        = string
  default     = "5m"
  nullable    = false

  validation {
    condition     = can(regex("^(\\d+[hms])+$", var.splay))
    error_message = "It is a duration in h, m and s, such as \"5m\" or \"0s\"."
  }
}

variable "run_timeout" {
  description = "How long a run may take before it is stopped and fails, so that the next one can start. \"0s\" is no limit."
  type        = string
  default     = "1h"
  nullable    = false

  validation {
    condition     = can(regex("^(\\d+[hms])+$", var.run_timeout))
    error_message = "It is a duration in h, m and s, such as \"1h\"."
  }
}

variable "watch" {
  description = "Keep trueup watch running, which repairs drift at once and fetches the states after each interval."
  type        = bool
  default     = false
  nullable    = false
}

variable "plan_only" {
  description = "Only plan, and so report drift in the journal and the metrics."
  type        = bool
  default     = false
  nullable    = false
}

variable "inventory" {
  description = "The inventory, if not that of the current run. A relative path is looked for among the states too. With \"\", only inventory.hcl among the states counts."
  type        = string
  default     = null
}

variable "host" {
  description = "This machine's name in the inventory, if not its name in the current run's inventory, or else its host name."
  type        = string
  default     = null
}

variable "metrics_file" {
  description = "Where each run writes its result, for Prometheus' textfile collector."
  type        = string
  default     = null
}

variable "extra_args" {
  description = "More arguments for trueup, such as \"--allow-restart\". Every user can read them."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arg in var.extra_args : !can(regex("^\\s*$|^--[\\w-]+=\\s*$", arg))])
    error_message = "It holds an empty value, which every run would refuse."
  }
}

variable "environment" {
  description = "Environment variables for the runs, such as GIT_SSH_COMMAND or TRUEUP_VAR_token. Only root can read them."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for name in nonsensitive(keys(var.environment)) : can(regex("^[A-Za-z_]\\w*$", name))])
    error_message = "A name has only letters, digits and _."
  }
}

variable "program" {
  description = "The trueup to run. Without this, /usr/bin/trueup if there is one, and otherwise a copy of the one that runs now, in /usr/local/bin."
  type        = string
  default     = null
}
