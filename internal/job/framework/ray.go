package framework

var ray = withHead("ray", "head", 6379, func(address string) map[string]string { return map[string]string{"RAY_ADDRESS": address} })
