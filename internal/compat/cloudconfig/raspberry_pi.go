package cloudconfig

import (
	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
)

// setSerial turns the serial console and port on (0) or off (1). Before the Pi 5, the console needs the port.
const setSerial = `port=$2
if [ "$1" = 0 ] && ! raspi-config nonint is_pifive; then port=0; fi
raspi-config nonint do_serial_cons "$1"
raspi-config nonint do_serial_hw "$port"
`

// raspberryPi turns the board's interfaces on and off. That takes a reboot, which comes once all else is done.
func (t *translator) raspberryPi() {
	step := t.step("raspberry_pi", Config)
	config := t.config.Get("rpi")
	interfaces := config.Get("interfaces")
	for _, name := range []string{"spi", "i2c", "onewire"} {
		if n := interfaces.Get(name); n.Given() {
			t.unlessInvalid(step, func() {
				t.command(step, "rpi_"+name, n.Place, hcl.Texts("raspi-config", "nonint", "do_"+name, raspiFlag(n)))
			})
		}
	}
	if serial := interfaces.Get("serial"); serial.Given() {
		console := serial
		var port *yaml11.Node
		if serial.Is(yaml11.Map) {
			console = serial.Get("console")
			port = serial.Get("hardware")
		}
		t.unlessInvalid(step, func() {
			t.shell(step, "rpi_serial", serial.Place, setSerial, hcl.Quote(raspiFlag(console)), hcl.Quote(raspiFlag(port)))
		})
	}
	if gadget := config.Get("enable_usb_gadget"); gadget.Given() {
		t.unlessInvalid(step, func() {
			state := "off"
			if gadget.Flag(false) {
				state = "on"
			}
			t.command(step, "rpi_usb_gadget", gadget.Place, hcl.Texts("rpi-usb-gadget", state, "-f"))
		})
	}
	if step.Blocks != nil && t.hasProgram("raspi-config") {
		t.Power = Power{Mode: "reboot", Message: "The board's interfaces have changed", Condition: "true"}
	}
}

// raspiFlag returns raspi-config's word for a boolean, which is 0 for on.
func raspiFlag(n *yaml11.Node) string {
	if n.Flag(false) {
		return "0"
	}
	return "1"
}
