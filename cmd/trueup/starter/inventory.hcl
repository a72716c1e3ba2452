# Values for the variables, and the hosts that `trueup push .` goes to.

values = { contact = "the operators" }

# host "web-1" {
#   address = "192.0.2.11"
#   values  = { contact = "the web team" }
# }
