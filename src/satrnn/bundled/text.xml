<observatory xmlns="urn:example:night-log" version="0.3" lang="en">
  <site>
    <name>Heron Ridge</name>
    <altitude unit="m">1840</altitude>
    <telescope>Reflector, 60 cm</telescope>
  </site>
  <night date="03-14">
    <seeing unit="arcsec">1.2</seeing>
    <objects>
      <object id="1" kind="planet">Mars</object>
      <object id="2" kind="planet">Jupiter</object>
      <object id="3" kind="star">Vega</object>
      <object id="4" kind="star">Capella</object>
      <object id="5" kind="cluster">Pleiades</object>
      <object id="6" kind="galaxy">Andromeda</object>
    </objects>
    <note>Thin cloud after midnight.</note>
  </night>
  <night date="03-15">
    <seeing unit="arcsec">0.9</seeing>
    <objects>
      <object id="7" kind="planet">Saturn</object>
      <object id="8" kind="nebula">Orion</object>
      <object id="9" kind="star">Sirius</object>
    </objects>
    <note>Clear and cold all night. The dome shutter froze right before dawn and had to be warmed.</note>
  </night>
</observatory>
