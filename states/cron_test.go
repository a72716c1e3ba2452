package states

import "testing"

func TestCheckSchedule(t *testing.T) {
	for schedule, problem := range map[string]string{
		"* * * * *":                  "",
		" 59\t23 31 12 7 ":           "",
		"*/5 1-5/2 1,15 JAN mon-fri": "",
		"@reboot":                    "",
		"":                           "five fields",
		"@sometimes":                 "five fields",
		"* * * *":                    "five fields",
		"* * * * * *":                "five fields",
		"60 * * * *":                 "no minute",
		"*/0 * * * *":                "no minute",
		"5/2 * * * *":                "no minute",
		"1,,2 * * * *":               "no minute",
		"* 1-24 * * *":               "no hour",
		"* * 0 * *":                  "no day of the month",
		"* * * mon *":                "no month",
		"* * * * 8":                  "no day of the week",
		"* * * * monday":             "no day of the week",
	} {
		if err := checkSchedule(schedule); !isError(err, problem) {
			t.Errorf("%q gives %v, want %q", schedule, err, problem)
		}
	}
}
