package salt

// Salt's scheduler runs in the minion's daemon. Without one, no job is ever there or enabled.
var schedulerFunctions = stateFunctions{
	"schedule.absent":   (*state).noScheduledJob,
	"schedule.disabled": (*state).noScheduledJob,
}

func (s *state) noScheduledJob() {
	s.args.Take()
	s.comment = "There is no scheduler, so the job does not run."
}
