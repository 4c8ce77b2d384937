def quotes(pair):
    if "{" not in pair["output"]:
        return "unsure"
    return "pass" if pair["ticket"] in pair["output"] else "fail"
