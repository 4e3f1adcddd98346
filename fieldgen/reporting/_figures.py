from fieldgen.evaluation.plots import comparisons as c


def pictures(comparison, most):
    for name, channel in list(comparison.by_channel().items())[:most]:
        for section, (_, draw) in c.SECTIONS.items():
            if figure := draw(channel):
                yield section, name, c.png(figure)
    if "link" in comparison.curves:
        yield "Links", "", c.png(c.links_figure(comparison.curves["link"], most))


def overview_picture(channels):
    return c.shrunk(c.png(c.overview_figure(channels)))
