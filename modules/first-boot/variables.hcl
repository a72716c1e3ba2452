variable "ensure" {
  description = "With \"absent\", the units are removed and cloud-init is enabled again. trueup itself stays."
  type        = string
  default     = "present"
  nullable    = false

  validation {
    condition     = contains(["present", "absent"], var.ensure)
    error_message = "It must be \"present\" or \"absent\"."
  }
}

variable "program" {
  description = "The trueup to run. Without this, /usr/bin/trueup if there is one, and otherwise a copy of the one that runs now, in /usr/local/bin."
  type        = string
  default     = null
}

variable "answer_as_cloud_init" {
  description = "Link cloud-init and cloud-init-per in /usr/local/bin to trueup, for tools that call `cloud-init status --wait`."
  type        = bool
  default     = true
  nullable    = false
}

variable "install_fdisk" {
  description = "Install the package fdisk on Debian and its derivatives. Without sfdisk, a root partition that could grow is an error."
  type        = bool
  default     = true
  nullable    = false
}

variable "final_timeout" {
  description = "How long each of the last two stages, with their packages and scripts, may take. They do not delay logins."
  type        = string
  default     = "12h"
  nullable    = false

  validation {
    condition     = can(regex("^(\\d+[hms])+$", var.final_timeout)) && can(regex("[1-9]", var.final_timeout))
    error_message = "It is a duration above zero in h, m and s, such as \"2h\"."
  }
}
