# Protem's question, put to OPA. `bench/opa.py` builds the data.
package authz

default allow := false

allow if {
	input.actor == data.tokens[input.token]
	data.agents[input.actor].tools[input.service]
	g := data.grants[input.actor][input.task][input.action][_]
	g.subject == input.subject
	g.status == "approved"
	time.now_ns() < g.not_after_ns
	takes_in(g.resource)
}

takes_in(granted) if input.resource == granted

takes_in(granted) if {
	endswith(granted, "/*")
	startswith(input.resource, trim_suffix(granted, "*"))
}
